"""A network of your own: streamx train examples/residual.toml --plugin examples/residual.py --out runs/residual"""

from torch import Tensor, nn

from streamx_core import register_network


class Residual(nn.Module):
    def __init__(self, input_shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(input_shape[0], 32)
        self.block = nn.Sequential(nn.LayerNorm(32), nn.LeakyReLU(), nn.Linear(32, 32))
        self.head = nn.Sequential(nn.LayerNorm(32), nn.LeakyReLU(), nn.Linear(32, outputs))

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return self.head(x + self.block(x))


register_network("residual", Residual)
