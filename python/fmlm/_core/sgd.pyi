from .network import Architecture, Loss, Rows, _Array

def descend(
    network: Architecture, loss: Loss, weights: _Array, rows: Rows, batch_size: int, rate: float
) -> tuple[float, float]: ...
def score(
    network: Architecture, loss: Loss, weights: _Array, rows: Rows, /
) -> tuple[float, float]: ...
def add_sparse_product(out: _Array, scale: float, sparse: _Array, dense: _Array) -> None: ...
def pooled_convolution_backward(
    inputs: _Array,
    kernels: _Array,
    winners: _Array,
    output_gradient: _Array,
    input_gradient: _Array,
    kernel_gradient: _Array,
) -> None: ...
