"""What a Lite model's first result does without."""

import re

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
