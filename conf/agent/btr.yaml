# IQN with Munchausen's targets (Vieillard et al., 2020). preset=btr has the whole of Beyond the Rainbow.
name: btr
quantiles: ${tuned:8,btr.quantiles}  # these five are as for agent=iqn
samples: ${tuned:8,btr.samples}
cosines: 64
width: ${tuned:64,btr.width}
kappa: 1.0
temperature: ${tuned:0.03}  # and these three as for agent=munchausen
alpha: 0.9
clip: -1.0
