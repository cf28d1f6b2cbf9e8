# Three residual stages of 16, 32 and 32 channels (Espeholt et al., 2018).
name: impala
hidden: ${tuned:[256]}
