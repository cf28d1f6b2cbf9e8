# Replay sequences through a recurrent core. Keys: buffer.sequence, network.core.
recurrent: true
