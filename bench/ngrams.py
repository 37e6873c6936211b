"""Estimates an n-gram model from sentences, with interpolated Kneser-Ney smoothing, as ARPA text."""

import math
from collections import Counter
from collections.abc import Iterable

Ngram = tuple[str, ...]
DISCOUNT = 0.75


def count_ngrams(sentences: Iterable[str], order: int) -> list[Counter[Ngram]]:
    """Below the highest order, an n-gram counts once for each word that it follows, if it follows any."""
    counts: list[Counter[Ngram]] = [Counter() for _ in range(order)]
    for sentence in sentences:
        words = ("<s>", *sentence.split(), "</s>")
        for end in range(2, len(words) + 1):
            ngram = words[max(0, end - order) : end]
            counts[len(ngram) - 1][ngram] += 1
    for length in range(order - 1, 0, -1):
        counts[length - 1].update(ngram[1:] for ngram in counts[length])
    return counts


def estimate_arpa(sentences: Iterable[str], order: int) -> str:
    counts = count_ngrams(sentences, order)
    probabilities: dict[Ngram, float] = {(): 1 / (len(counts[0]) + 1)}
    backoffs: dict[Ngram, float] = {}
    for level in counts:
        totals: Counter[Ngram] = Counter()
        for ngram, count in level.items():
            totals[ngram[:-1]] += count
        for context, kinds in Counter(ngram[:-1] for ngram in level).items():
            backoffs[context] = DISCOUNT * kinds / totals[context]
        for ngram, count in level.items():
            own = (count - DISCOUNT) / totals[ngram[:-1]]
            probabilities[ngram] = own + backoffs[ngram[:-1]] * probabilities[ngram[1:]]
    probabilities |= {("<unk>",): backoffs[()] * probabilities[()], ("<s>",): 1e-99}

    levels = [[ngram for ngram in probabilities if len(ngram) == length] for length in range(1, order + 1)]
    lines = ["\\data\\", *(f"ngram {length}={len(ngrams)}" for length, ngrams in enumerate(levels, 1))]
    for length, ngrams in enumerate(levels, 1):
        lines += ["", f"\\{length}-grams:"]
        for ngram in ngrams:
            backoff = f"\t{math.log10(backoffs[ngram]):.6f}" if ngram in backoffs else ""
            lines.append(f"{math.log10(probabilities[ngram]):.6f}\t{' '.join(ngram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])
