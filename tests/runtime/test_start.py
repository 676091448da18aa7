"""What a Lite model's first result does without: imports, and page faults."""

import os
import platform
import re
from pathlib import Path

import support

SPARED = r"""pathlib|urllib|flatbuffers|hashlib|zipfile|dataclasses|google|tfpkg\.tf
    |tfpkg\._runtime\.(rows|predict)|tfpkg\.lite\.(_interpreter|_repairs|_format\.effects)
    |tfpkg\.lite\._running\.(details|exchange|failures)"""


def test_a_stateless_model_whose_arrays_fit_imports_little():
    code = """
        import sys
        import numpy as np
        for name in [name for name in sys.modules if name.startswith(("pathlib", "urllib"))]:
            del sys.modules[name]  # An editable install, or an old numpy, has imported them.
        before = set(sys.modules)
        import tfpkg
        tfpkg.load(sys.argv[1])(np.ones((3, 8, 8, 1), np.float32))
        print(*sys.modules.keys() - before)
    """
    imported = support.run_python(code, support.ROOT / "examples" / "digits.tflite").stdout.split()
    assert "tfpkg._runtime.lite" in imported
    assert [name for name in imported if re.match(SPARED, name, re.VERBOSE)] == []


def test_a_widened_heap_serves_large_blocks_from_huge_pages_unless_numpy_may_not_ask():
    is_plain = platform.libc_ver()[0] == "glibc" and not {"LD_PRELOAD", "QEMU_CPU"} & {*os.environ}
    if not (is_plain and Path("/sys/kernel/mm/transparent_hugepage").exists()):
        support.skip("platform", "this needs glibc's own allocator, and huge pages")
    code = r"""
        import re
        from tfpkg._native.arrays import widen_heap
        widen_heap(20 << 20)
        block = bytes(8 << 20)
        middle = id(block) + len(block) // 2
        mapping = r"(?ms)^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags:(.*?)$"
        for start, end, flags in re.findall(mapping, open("/proc/self/smaps").read()):
            if int(start, 16) <= middle < int(end, 16):
                print("hg" in flags.split())
    """
    for allowed in 0, 1:
        result = support.run_python(code, env={"NUMPY_MADVISE_HUGEPAGE": allowed})
        assert result.stdout.split() == [str(bool(allowed))]
