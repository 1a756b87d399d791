import cupy


def permute(target, source):
    target, source = cupy.asarray(target), cupy.asarray(source)
    return lambda: cupy.copyto(target, source)
