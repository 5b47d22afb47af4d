"""Computes a step's loss and gradients, depth first through its trees of shared prefixes.

A prefix runs forward once and waits. Each branch runs forward and backward on the prefix's keys and
values, and leaves their gradients. Then the prefix runs backward once. So only one trajectory's
activations are held at a time, however many the step has.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import transformers
import trl.trainer.utils
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from fixloop.models.local.miniature import decoder_layers
from fixloop.train.data.prefixes import Segment
from fixloop.train.data.tokens import IGNORED
from fixloop.train.kernels import attention
from fixloop.train.kernels.norms import replace_norms
from fixloop.train.kernels.projections import replace_mlps, replace_projections

HEAD_ROWS = 128
"""Rows of logits that exist at one time."""

transformers.AttentionInterface.register(attention.NAME, attention.attend)


class Passes:
    """Replaces a PEFT model's forward pass. Its parameters and saved format are unchanged.

    With `plain`, the model keeps its own attention, norms and MLPs, and no prefix may be shared.
    """

    def __init__(self, tuned: Any, plain: bool = False) -> None:
        self._model, self._plain = tuned.get_base_model(), plain
        self._decoder, self._checkpointed = self._model.get_decoder(), 0
        self.kernels: dict[int, attention.Kernel] = {}
        replace_projections(self._model)
        # Never checkpoint the last layer: its activations are needed as soon as they are made.
        for number, layer in enumerate(decoder_layers(self._model)[:-1]):
            layer.forward = partial(self._layer, number, layer.forward)
        if plain:
            trl.trainer.utils.add_fused_lm_head(self._model)
            return
        self._decoder.config._attn_implementation = attention.NAME
        table = self._decoder.get_input_embeddings().weight
        sizes = {getattr(module, "head_dim", 0) for module in self._decoder.modules()} - {0}
        self.kernels = {size: attention.choose(table.device, table.dtype, size) for size in sizes}
        replace_norms(self._decoder)
        replace_mlps(self._decoder)

    def run(self, trees: Sequence[Segment], losses: Tensor, weight: Any, checkpointed: int) -> None:
        """Adds each example's summed loss to `losses`, and `weight` times its gradient to `.grad`.

        The first `checkpointed` layers use gradient checkpointing: they keep only their input, and
        run again in the backward pass.
        """
        self._checkpointed = checkpointed if torch.is_grad_enabled() else 0
        for tree in trees:
            if self._plain:
                self._whole(tree, losses, weight)
            else:
                self._visit(tree, {}, losses, weight)

    def _visit(
        self, segment: Segment, before: dict[object, Tensor], losses: Tensor, weight: Any
    ) -> None:
        rows, targets, owners = _targets(segment, losses.device)
        context = attention.Context(self.kernels, before, leaves=bool(segment.branches))
        hidden = self._decoder(
            input_ids=torch.tensor([segment.ids], device=losses.device),
            position_ids=torch.arange(segment.start, segment.end, device=losses.device)[None],
            use_cache=False,
            context=context,
        ).last_hidden_state[0, rows]
        left = {layer: held.detach().requires_grad_() for layer, held in context.after.items()}
        for branch in segment.branches:
            self._visit(branch, left, losses, weight)
        ends = [(context.after[layer], held.grad) for layer, held in left.items()]
        if segment.targets:
            each, grad = self._head(hidden, targets, weight)
            losses.index_add_(0, owners, each)
            ends.append((hidden, grad))
        if ends := [(end, grad) for end, grad in ends if grad is not None and end.requires_grad]:
            torch.autograd.backward([end for end, _ in ends], [grad for _, grad in ends])
        context.after.clear()

    def _head(self, hidden: Tensor, targets: Tensor, weight: Any) -> tuple[Tensor, Tensor | None]:
        """Computes each token's loss and the gradient of `hidden`, in chunks of logits."""
        grads: list[Tensor] = []
        losses, parts = [], -(-len(targets) // HEAD_ROWS)
        for rows, ids in zip(hidden.detach().chunk(parts), targets.chunk(parts), strict=True):
            logits = logits_of(self._model, rows := rows.clone().requires_grad_())
            loss = torch.nn.functional.cross_entropy(logits.float(), ids, reduction="none")
            del logits
            losses.append(loss.detach())
            if loss.requires_grad:
                grads += torch.autograd.grad(loss.sum() * weight, rows)
        return torch.cat(losses), torch.cat(grads) if grads else None

    def _whole(self, segment: Segment, losses: Tensor, weight: Any) -> None:
        rows, targets, owners = _targets(segment, losses.device)
        ids = torch.tensor([segment.ids], device=losses.device)
        labels = torch.full_like(ids, IGNORED)
        labels[0, rows] = targets
        outputs = self._model(input_ids=ids, shift_labels=labels, fused_lm_head=True)
        each = -outputs.log_probs[0, rows]
        losses.index_add_(0, owners, each.detach())
        if each.requires_grad:
            (each.sum() * weight).backward()

    def _layer(self, number: int, forward: Callable[..., Any], *given: Any, **named: Any) -> Any:
        if number < self._checkpointed:
            return checkpoint(partial(forward, **named), *given, use_reentrant=False)
        return forward(*given, **named)


def logits_of(model: Any, hidden: Tensor) -> Tensor:
    """The model's head, with the scaling and capping that its configuration asks for."""
    config = model.config.get_text_config()
    scale = (getattr(config, "logit_scale", None) or 1) / getattr(config, "logits_scaling", 1)
    logits: Tensor = model.get_output_embeddings()(hidden * scale)
    if cap := getattr(config, "final_logit_softcapping", None):
        logits = torch.tanh(logits / cap) * cap
    return logits


def _targets(segment: Segment, device: torch.device) -> tuple[Tensor, ...]:
    return torch.tensor(segment.targets, dtype=torch.long, device=device).view(-1, 3).unbind(1)
