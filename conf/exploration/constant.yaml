# One epsilon throughout: set either start or end.
name: constant
start: 0.1
end: ${.start}
