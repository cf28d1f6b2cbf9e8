name: vizdoom
id: VizdoomBasic-v1
