# Every step is equally likely. Options combine as a list: buffer=[prioritized,nstep].
{}
