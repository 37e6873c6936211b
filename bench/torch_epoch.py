"""The Conformers of the peers' torch_step.py on batches of any shape, for peer_server.py.

A batch is padded to its own longest row. Nothing is masked, which spares PyTorch work that stapes does, and
the losses get the true label lengths.
"""

import math
import os
from typing import Any

import common
import sentencepiece
import torch
import torch_step
from torch._dynamo.utils import counters

# Of the encoder, for 60 s.
MOST_FRAMES = 1500
SUBSAMPLING = 4


class Trainer:
    def __init__(self, options: Any) -> None:
        work = common.WORKLOADS[options.workload]
        self.tokenizer = sentencepiece.SentencePieceProcessor(os.environ["VOCABULARY"])
        self.features = torch_step.Features(work)
        wants_torchaudio = work.config.startswith("transducer") and not options.lattice
        self.rnnt_loss = torch_step.torchaudio_loss() if wants_torchaudio else None
        self.model = torch_step.build(options.workload, SUBSAMPLING * MOST_FRAMES, self.rnnt_loss)
        self.model.to(memory_format=torch.channels_last)
        self.positions = self.model.encoder.table
        if options.mode == "compile":
            torch_step.require_vector_code()
            for region in self.model.modules():
                if isinstance(region, torch_step.Region):
                    region.compile(
                        dynamic=True, options={"fallback_random": True, "layout_optimization": True}
                    )
        self.adam = torch.optim.Adam(
            self.model.parameters(), common.LEARNING_RATE, weight_decay=2 * work.l2, fused=True
        )
        self.noise = 0.05 * torch.randn(options.batch, MOST_FRAMES * SUBSAMPLING * common.HOP)
        self.label_counts: list[int] = []
        self.full_lengths = torch_step.lengths
        torch_step.lengths = self.lengths

    def lengths(self, batch: Any, device: Any) -> Any:
        if batch.is_floating_point():
            return self.full_lengths(batch, device)
        return torch.tensor(self.label_counts, dtype=torch.int32)

    def step(self, seconds: float, transcripts: list[str]) -> float:
        rows = [torch.tensor(row) for row in self.tokenizer.encode(transcripts)]
        self.label_counts = [len(row) for row in rows]
        labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).clamp(min=1)
        samples = round(seconds * common.RATE)
        frames = math.ceil(samples / common.HOP / SUBSAMPLING)
        self.model.encoder.table = self.positions[MOST_FRAMES - frames : MOST_FRAMES + frames - 1].clone()
        loss = self.model(self.features(self.noise[:, :samples]), labels)
        loss.backward()
        self.adam.step()
        self.adam.zero_grad()
        return float(loss.item())


def main() -> None:
    options = torch_step.parse()
    torch.set_flush_denormal(True)
    torch.set_num_threads(options.threads)
    torch.manual_seed(0)
    trainer = Trainer(options)
    # The reply holds the counters as they are after its step, and so shows whether that step compiled.
    extra = {"torchaudio": trainer.rnnt_loss is not None, "compilations": counters["stats"]}
    common.measure("pytorch", torch.__version__, options, 0, trainer.step, **extra)


if __name__ == "__main__":
    main()
