"""Runs a command, a piece of code, and then several steps in one sandbox."""

import holdfast

result = holdfast.run(["sort"], stdin="pear\napple\n", workdir="none")
print(result.stdout.split())

print(holdfast.eval("sum(range(10))", memory="256M", workdir="none").value)

with holdfast.Sandbox(workdir="none", timeout=30) as box:
    box.write_file("prices.txt", "6 7")
    box.eval("a, b = map(int, open('prices.txt').read().split())")
    print(box.eval("a * b").check().value)
    print(box.exec("sleep 20", timeout=0.1).status)
