"""Prints the aarch64 instructions of each hot loop. Run it with NUMBA_CPU_NAME=generic.

numba compiles only for its host, so its portable code is handed to LLVM's other back end.
"""

import json
import platform
import re
import sys
from unittest.mock import patch

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core.dispatcher import Dispatcher

with patch.object(platform, "machine", lambda: "aarch64"):
    from spark_bovw.native import byte_dot

from spark_bovw.sklearn import BovwClassifier
from tests.support.commands import TOOLBOX
from tests.support.images import collection


def instructions(code):
    # By now, numba's counting of references has been bound to an x86 instruction.
    code = code.replace("@llvm.x86.atomic.", "@atomic.").replace(" immarg", "")
    module = llvm.parse_assembly(re.sub(r"^target .*", "", code, flags=re.M))
    target = llvm.Target.from_triple("aarch64-unknown-linux-gnu")
    assembly = target.create_target_machine(cpu="neoverse-n1").emit_assembly(module)
    return sorted(set(re.findall(r"^\s+(\w+)\s+v\d+\.\d+[bhsd]", assembly, re.M)))


def dot_product():
    lanes = ir.VectorType(ir.IntType(32), 4)
    function = ir.Function(ir.Module(), ir.FunctionType(lanes, [lanes] * 3), "dot")
    builder = ir.IRBuilder(function.append_basic_block())
    with patch.object(byte_dot, "HAS_UDOT", True):
        builder.ret(byte_dot._emit_register(builder, *function.args))
    return str(function.module)


llvm.initialize_all_targets()
llvm.initialize_all_asmprinters()
sparse = {"channels.orb.encoder": "sparse"}
BovwClassifier(TOOLBOX, sparse).fit(collection(4).values(), np.repeat([0, 1, 2], 4))
found = {"dot": instructions(dot_product())}
for module in [each for name, each in sys.modules.items() if name.startswith("spark_bovw")]:
    for function in vars(module).values():
        if isinstance(function, Dispatcher) and function.signatures:
            title = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
            found[title] = instructions(function.inspect_llvm(function.signatures[0]))
print(json.dumps(found))
