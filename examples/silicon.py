"""Prints an input of Quantum ESPRESSO's pw.x: a silicon crystal with one atom moved.

python silicon.py [X Y Z [STEPS]]

The crystal has X×Y×Z cells of eight atoms. With STEPS, the run ends after that many iterations.
"""

import sys
from itertools import product

x, y, z = map(int, sys.argv[1:4] or (1, 1, 1))
steps = f", electron_maxstep={sys.argv[4]}, scf_must_converge=.false." if sys.argv[4:] else ""
faces = (0, 0, 0), (0, 0.5, 0.5), (0.5, 0, 0.5), (0.5, 0.5, 0)
atoms = [
    [corner + along + shift for corner, along in zip(cell, face, strict=True)]
    for cell, shift, face in product(product(range(x), range(y), range(z)), (0, 0.25), faces)
]
atoms[0][0] += 0.01

print(f"""&control
 calculation='scf', prefix='si', outdir='./out', pseudo_dir='/usr/share/espresso/pseudo'
 tprnfor=.true.
/
&system
 ibrav=8, celldm(1)={10.2 * x}, celldm(2)={y / x}, celldm(3)={z / x}
 nat={len(atoms)}, ntyp=1, ecutwfc=12
/
&electrons
 conv_thr=1e-9{steps}
/
K_POINTS automatic
 1 1 1 1 1 1
ATOMIC_SPECIES
 Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS alat""")
for atom in atoms:
    print(" Si", *(each / x for each in atom))
