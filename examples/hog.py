"""Takes more and more memory. It gives up at 512 MiB, so it is safe outside a sandbox too.

holdfast run --memory 128M -- python3 hog.py
"""

import time

MIB = 1 << 20

hoard = []
for taken in range(32, 513, 32):
    hoard.append(b"x" * (32 * MIB))
    print(f"holding {taken} MiB", flush=True)
    time.sleep(0.1)
