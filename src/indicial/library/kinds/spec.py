"""The grammar of specs: `batch | inputs -> outputs`, and several of those around `;` and `=>`."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from indicial.errors import ShapeError, error

T = TypeVar("T", covariant=True)


class Kinds(NamedTuple, Generic[T]):
    """One thing for each kind of axis, in the order of storage."""

    batch: T
    output: T
    input: T


class Word(NamedTuple):
    """A name, an integer, `_` or `...`, and where it stands in its spec."""

    text: str
    start: int

    @property
    def is_row(self) -> bool:
        """Whether it stands for any number of axes."""
        return self.text.startswith("...")

    @property
    def position(self) -> int | None:
        return int(self.text) if self.text.isdecimal() else None


Pattern: TypeAlias = Kinds[tuple[Word, ...]]


class Spec(NamedTuple):
    text: str
    operands: tuple[Pattern, ...]
    result: Pattern
    by_kind: bool = True  # Otherwise it is NumPy's: all axes are outputs, and any may broadcast.


def spec_error(text: str, words: Iterable[Word], cause: str, remedy: str) -> ShapeError:
    """An error that shows the spec, with a mark under each of `words`."""
    marked = {word.start + k for word in words for k in range(len(word.text) or 1)}
    marks = "".join("^" if k in marked else " " for k in range(len(text) + 1))
    return error(ShapeError, f"{cause}\n    {text}\n    {marks.rstrip()}", remedy)


def _words(text: str, token: str) -> list[Word]:
    """Spaces and commas only separate. Any stray character is a word, to be refused later."""
    return [Word(match[0], match.start()) for match in re.finditer(rf"{token}|[^\s,]", text)]


def _split(text: str, words: list[Word], mark: str) -> tuple[list[Word] | None, list[Word]]:
    """What stands before `mark`, if it is there, and the rest."""
    places = [k for k, word in enumerate(words) if word.text == mark]
    if len(places) > 1:
        raise spec_error(text, [words[places[1]]], f"`{mark}` appears twice.", _GRAMMAR)
    return (words[: places[0]], words[places[0] + 1 :]) if places else (None, words)


_TOKEN = r"=>|->|\.\.\.|\w+"
_GRAMMAR = (
    "Write each array as `batch | inputs -> outputs`, where `batch |` and `inputs ->` are optional."
)


def _pattern(text: str, words: list[Word]) -> Pattern:
    batch, rest = _split(text, words, "|")
    inputs, outputs = _split(text, rest, "->")
    pattern = Kinds(tuple(batch or ()), tuple(outputs), tuple(inputs or ()))
    for kind in pattern:
        for k, word in enumerate(kind):
            if word.is_row and k:
                remedy = "Put it first among the axes of its kind."
                raise spec_error(text, [word], "`...` follows another axis.", remedy)
            if not (word.is_row or word.text.isidentifier() or word.text.isdecimal()):
                raise spec_error(text, [word], f"`{word.text}` doesn't belong here.", _GRAMMAR)
    return pattern


def require_text(spec: object) -> str:
    if not isinstance(spec, str):
        cause = f"A spec is a string, not a {type(spec).__name__}."
        raise error(TypeError, cause, 'Write one such as "batch | inputs -> outputs".')
    return spec


@lru_cache(maxsize=1024)
def parse_labels(text: str) -> Pattern:
    pattern = _pattern(text, _words(text, _TOKEN))
    for word in (word for kind in pattern for word in kind if not word.text.isidentifier()):
        remedy = "Give every axis a name, or `_` to leave it unlabelled."
        raise spec_error(text, [word], f"`{word.text}` isn't a label.", remedy)
    return pattern


@lru_cache(maxsize=1024)
def parse(text: str) -> Spec:
    """A spec by kind if it has `=>`, and otherwise NumPy's."""
    left, right = _split(text, _words(text, _TOKEN), "=>")
    if left is None:
        return _parse_numpy(text)
    ends = [-1, *(k for k, word in enumerate(left) if word.text == ";"), len(left)]
    operands = (_pattern(text, left[a + 1 : b]) for a, b in pairwise(ends))
    return Spec(text, tuple(operands), _pattern(text, right))


def _parse_numpy(text: str) -> Spec:
    left, right = _split(text, _words(text, r"->|\.\.\.|,"), "->")
    parts: list[list[Word]] = [[]]
    for word in right if left is None else left:
        if word.text == ",":
            parts.append([])
        else:
            parts[-1].append(word)
    if left is None:  # The result has the letters that appear once.
        counts = Counter(word.text for word in right)
        once = (word for word in right if word.text.isalpha() and counts[word.text] == 1)
        right = [Word("...", len(text)), *sorted(once)]
    for part in (*parts, right):
        rows = [word for word in part if word.is_row]
        for word in rows[1:] + [w for w in part if not (w.is_row or w.text.isalpha())]:
            remedy = 'Write NumPy\'s "ik,kj->ij", or by kind, with `=>`: "i k; k j => i j".'
            raise spec_error(text, [word], f"`{word.text}` doesn't belong here.", remedy)
    *operands, result = (Kinds[tuple[Word, ...]]((), tuple(part), ()) for part in (*parts, right))
    return Spec(text, tuple(operands), result, by_kind=False)


def spec_and_operands(arguments: Sequence[Any]) -> tuple[Spec, Sequence[Any]]:
    """From `einsum`'s arguments: a spec and the operands, or each operand and its list of axes."""
    if isinstance(arguments[0], str):
        return parse(arguments[0]), arguments[1:]
    operands = arguments[:-1:2]
    lists = [*arguments[1::2], *arguments[2 * len(operands) :]]
    letters = dict[Any, str](enumerate(string.ascii_uppercase + string.ascii_lowercase))
    letters[...] = "..."
    try:
        terms = ["".join(letters[axis] for axis in axes) for axes in lists]
    except (KeyError, TypeError):
        remedy = "Start with a spec, or follow each operand with a list of numbers from 0 to 51."
        raise error(TypeError, "`einsum` can't tell how the axes are named.", remedy) from None
    return parse("->".join([",".join(terms[: len(operands)]), *terms[len(operands) :]])), operands
