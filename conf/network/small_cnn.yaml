# Convolutions 16@8/4, 32@4/2, 32@3/2 on screens; lighter ones on small images and grids.
name: small_cnn
hidden: ${tuned:[256]}
