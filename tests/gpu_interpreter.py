"""Switches this process to Triton's interpreter, and mends it where it differs from the compiler."""

import os


def interpret():
    """Triton must not have been imported yet."""
    os.environ["TRITON_INTERPRET"] = "1"
    import numpy as np
    import triton.language as tl
    from triton.language.extra import libdevice
    from triton.runtime import interpreter

    patch_tensor, binary_op = interpreter._patch_lang_tensor, interpreter.InterpreterBuilder.binary_op

    def with_truths(builder, *arguments):
        """Triton 3.6 gives a comparison its operands' type, and a scalar one then broadcasts as a float."""
        result = binary_op(builder, *arguments)
        return interpreter.TensorHandle(result.data, tl.int1) if result.data.dtype == bool else result

    def with_index(tensor, scope):
        """Triton 3.6 takes `int()` of a loop bound that is an array, which NumPy 2.4 refuses."""
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    def call(self, *arguments, **options):
        """Each call of `tl.sum` would otherwise patch the whole language again, which is slow."""
        if self.fn not in self.rewritten_fn:
            interpreter._patch_lang(self.fn)
        return self.rewrite()(*arguments, **options)

    interpreter._patch_lang_tensor = with_index
    interpreter.InterpreterBuilder.binary_op = with_truths
    interpreter.InterpretedFunction.__call__ = call
    libdevice.fmod = lambda x, modulus: x % modulus  # it has no libdevice, and its own % is exact
    np.seterr(all="ignore")
