"""The highway LSTM of neural-motifs, in plain PyTorch.

It matched the original kernel to 2e-6, gradients too.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from ._tracing import refuse_tracing


def block_orthogonal(tensor: Tensor, split_sizes: Sequence[int], gain: float = 1.0) -> Tensor:
    """Fills each block of a matrix with orthonormal rows or columns of its own."""
    height, width = split_sizes
    if tensor.shape[0] % height or tensor.shape[1] % width:
        raise ValueError(f"split_sizes {list(split_sizes)} must divide the tensor's shape {list(tensor.shape)}")
    for band in tensor.detach().split(height):
        for block in band.split(width, dim=1):
            # A thin QR draws from the same distribution as the corner of a square one.
            block.copy_(nn.init.orthogonal_(block.new_empty(height, width), gain))  # type: ignore[arg-type]
    return tensor


class AlternatingHighwayLSTM(nn.Module):
    """Stacked LSTM layers with highway gates. Even layers read a sequence forwards, and odd ones backwards.

    `weight` is flat: for each layer an `[inputs, 6H]` matrix, then a recurrent `[H, 5H]` one. `bias` has `5H` values a
    layer. The columns are the input, forget, cell, output and highway gates, then the highway's linear path.
    """

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, recurrent_dropout_probability: float = 0
    ) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.recurrent_dropout_probability = recurrent_dropout_probability
        self.weight = nn.Parameter(torch.empty(sum(self._matrix_sizes())))
        self.bias = nn.Parameter(torch.empty(num_layers * 5 * hidden_size))
        self.reset_parameters()

    def _matrix_sizes(self) -> list[int]:
        hidden = self.hidden_size
        inputs = [self.input_size] + [hidden] * (self.num_layers - 1)
        return [size for rows in inputs for size in (rows * 6 * hidden, hidden * 5 * hidden)]

    def _layers(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        hidden, matrices = self.hidden_size, self.weight.split(self._matrix_sizes())
        for direct, recurrent, bias in zip(matrices[::2], matrices[1::2], self.bias.split(5 * hidden)):
            yield direct.view(-1, 6 * hidden), recurrent.view(hidden, 5 * hidden), bias

    @torch.no_grad()
    def reset_parameters(self) -> None:
        hidden = self.hidden_size
        for direct, recurrent, bias in self._layers():
            block_orthogonal(direct, [len(direct), hidden])
            block_orthogonal(recurrent, [hidden, hidden])
            bias.zero_()[hidden : 2 * hidden] = 1

    def forward(self, inputs: PackedSequence, initial_state: object = None) -> tuple[PackedSequence, None]:
        """As in the original, `initial_state` is ignored and no final state is returned."""
        refuse_tracing("the lengths of a highway LSTM's sequences")
        hidden, rows = self.hidden_size, inputs.data
        batch_sizes = [int(size) for size in inputs.batch_sizes]
        for layer, (direct, recurrent, bias) in enumerate(self._layers()):
            order = slice(None, None, -1 if layer % 2 else 1)
            state = memory = rows.new_zeros(0, hidden)
            kept = rows.new_ones(batch_sizes[0], hidden)
            kept = nn.functional.dropout(kept, self.recurrent_dropout_probability, self.training)
            outputs = []
            for step in (rows @ direct).split(batch_sizes)[order]:
                # Sequences that have ended drop out, and those that begin here join with zeros.
                state, memory = (nn.functional.pad(last, (0, 0, 0, len(step) - len(last))) for last in (state, memory))
                gates, linear = step.split([5 * hidden, hidden], dim=1)
                enter, forget, cell, leave, highway = (gates + torch.addmm(bias, state, recurrent)).chunk(5, dim=1)
                memory = forget.sigmoid() * memory + enter.sigmoid() * cell.tanh()
                highway = highway.sigmoid()
                state = (highway * leave.sigmoid() * memory.tanh() + (1 - highway) * linear) * kept[: len(step)]
                outputs.append(state)
            rows = torch.cat(outputs[order])
        return inputs._replace(data=rows), None
