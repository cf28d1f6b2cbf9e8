"""Learning from logged decisions, with no simulator, and estimating what the policy is worth."""
