# Hold frames losslessly compressed with LZ4.
compressed: true
