"""Users' own vector envs: Gymnasium's `VectorEnv`, in any autoreset mode, on arrays or on tensors."""
