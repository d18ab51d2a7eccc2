"""A user's torch module: the same function as the compiled network of two layers of 32."""

from torch import nn

from streamx_core import register_network


def make_layer_norm_mlp(shape, outputs):
    def make_hidden_layer(inputs):
        return nn.Linear(inputs, 32), nn.LayerNorm(32, elementwise_affine=False), nn.LeakyReLU()

    return nn.Sequential(*make_hidden_layer(shape[0]), *make_hidden_layer(32), nn.Linear(32, outputs))


register_network("own", make_layer_norm_mlp)
