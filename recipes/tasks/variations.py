"""Names as people really write them, and names that only look like them. The sentences are model-written."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
import regex

from kbexpand import Document, Entity, Location, Mention
from kbexpand.text.folding import fold, stem_key, without_legal_form
from kbexpand.text.names import unqualified
from kbexpand.text.word_lists import word_list

CARRIERS = (
    "{}", "{}", "{}", "We asked about {}.", "The report mentions {} twice.", "{} came up again today.",
    "Please send me the notes on {}.", "She has been reading about {} all week.", "Is there any news of {}?",
    "They compared {} with the others.", "Our team discussed {} at length, and then went to lunch.",
    "I had never heard of {} before.", "The invoice for March lists {}.", "What do you think of {}?",
)  # fmt: skip
_LEGAL_FORMS = (
    " Inc.",
    ", Inc.",
    " Ltd",
    " AG",
    " GmbH",
    " plc",
    " Corporation",
    " S.A.",
    " Co.",
    " Company",
    " Group",
)
_NUMBER = regex.compile(r"\d+")
_LONG_WORD = regex.compile(r"\p{L}{7,}")
_CODE = regex.compile(r"\b(?=[\w-]*\d)[\w-]{5,}")

Random = np.random.Generator


def carried(
    names: Sequence[tuple[str, str | None]], random: Random, carriers: Sequence[str] = CARRIERS
) -> Document:
    """Each name in a sentence that says nothing of it, labelled with its id."""
    text = ""
    mentions = []
    for name, id_ in names:
        before, after = carriers[random.integers(len(carriers))].split("{}")
        mentions.append(Mention(start=len(text + before), end=len(text + before + name), entity=id_))
        text += f"{before}{name}{after}\n\n"
    return Document(text=text.rstrip(), mentions=mentions)


def catalogue(
    entities: Sequence[Entity], asked: Collection[str], words: Sequence[str], random: Random
) -> tuple[list[Entity], list[Document]]:
    """The entities as a user might list them, and documents that name those `asked` for, or nearly.

    `words` are those of other names.
    """
    bare, counted, located = random.random(3) < (0.35, 0.15, 0.15)
    listed = {e.id: _listed(e, bare, counted, located, random) for e in entities}
    documents = []
    for entity in (listed[id_] for id_ in sorted(asked)):
        name = entity.name if random.random() < 0.6 else str(random.choice([entity.name, *entity.aliases]))
        for _ in range(2):
            documents.append(
                carried([(_SAME[random.integers(len(_SAME))](name, random) or name, entity.id)], random)
            )
        other = _OTHER[random.integers(len(_OTHER))](name, words, random)
        if other and all(
            stem_key(other) != stem_key(n) for e in listed.values() for n in (e.name, *e.aliases)
        ):
            documents.append(carried([(other, None)], random))
        rival = listed[entities[random.integers(len(entities))].id]
        if rival and random.random() < 0.15:
            documents += _defined(entity, rival, random)
    return list(listed.values()), documents


def with_legal_form(name: str, chance: float, random: Random) -> str:
    """A name that has none gets one by this chance."""
    is_bare = without_legal_form(fold(name)) == fold(name)
    return name + random.choice(_LEGAL_FORMS) if is_bare and random.random() < chance else name


def _listed(entity: Entity, bare: bool, counted: bool, located: bool, random: Random) -> Entity:
    name = unqualified(entity.name) if entity.name.endswith(")") else entity.name
    if entity.attributes.get("type") == "company" or (entity.counts and random.random() < 0.1):
        name = with_legal_form(name, 0.6, random)
    made = Entity(id=entity.id, name=name, aliases=entity.aliases[: random.choice([0, 1, 4])])
    if not bare:
        made.description = entity.description
        made.attributes = entity.attributes
        made.location = entity.location
    if counted and random.random() < 0.7:
        made.counts = {"own": {name: int(random.choice([1, 3, 40, 900]))}}
    if located and not made.location:
        made.location = Location(lat=random.uniform(-60, 60), lon=random.uniform(-180, 180))
    return made


def _defined(entity: Entity, rival: Entity, random: Random) -> list[Document]:
    """The text defines an abbreviation that the catalogue has as another entity's alias."""
    short = "".join(word[0] for word in entity.name.split() if word[0].isalpha() and len(word) > 3).upper()
    if not 1 < len(short) < 6:
        return []
    rival.aliases.append(short)
    text = f"The report is about {entity.name} ({short}). It says that {short} matters."
    start = text.rindex(short)
    return [Document(text=text, mentions=[Mention(start=start, end=start + len(short), entity=entity.id)])]


def with_typo(name: str, random: Random) -> str | None:
    """Return the name with one slip of the fingers, unless it is too short to be known after that."""
    places = [match.start() for match in regex.finditer(r"(?<=\p{L}{2})\p{Ll}(?=\p{Ll})", name)]
    if not places or len(name) < 6:
        return None
    at = random.choice(places)
    slips = ("", name[at] * 2, random.choice(list("aeiourstn")))
    return name[:at] + (
        random.choice(slips) + name[at + 1 :]
        if random.random() < 0.75
        else name[at + 1] + name[at] + name[at + 2 :]
    )


def _short(name: str, random: Random) -> str | None:
    """A product by its model number, and a company by its distinctive words."""
    code = _CODE.search(name)
    if code:
        model = code[0].replace("-", random.choice(["", "-", " "]))
        return random.choice([model, model.lower(), f"{name.split()[0]} {model}"])
    words = [word.strip(",") for word in name.split() if word.lower() not in word_list("en/function-words")]
    kept = words[: len(without_legal_form(fold(" ".join(words))))]
    return (
        random.choice([" ".join(kept), kept[0], " ".join(kept[:2]), kept[min(1, len(kept) - 1)]])
        if 0 < len(kept) < len(words)
        else None
    )


def _abbreviated(name: str, random: Random) -> str | None:
    """Return a name of several words as a citation has it, with most of the long ones cut short."""

    def shortened(word: regex.Match) -> str:
        return word[0] if random.random() < 0.3 else f"{word[0][: random.integers(2, 6)]}."

    words = [word for word in name.split() if word.lower() not in word_list("en/function-words")]
    return _LONG_WORD.sub(shortened, " ".join(words)) if len(words) > 2 else None


def _uninverted(name: str, _: Random) -> str | None:
    head, comma, rest = name.partition(", ")
    return f"{rest} {head}".lower() if comma and "," not in rest else None


_SAME: list[Callable[[str, Random], str | None]] = [
    lambda name, _: name,
    lambda name, _: name,
    lambda name, _: name.lower(),
    lambda name, _: name.upper(),
    lambda name, _: name.removesuffix("s") if name.endswith("s") else f"{name}s".lower(),
    lambda name, random: name + random.choice(_LEGAL_FORMS) if name.istitle() and len(name) < 20 else None,
    lambda name, random: random.choice([f"the {name}", f"{name}'s"]),
    lambda name, _: name.replace("-", " ") if "-" in name else name.replace(" ", "", 1),
    with_typo,
    with_typo,
    _short,
    _short,
    _short,
    _abbreviated,
    _uninverted,
]


def _renumbered(name: str, _: Sequence[str], random: Random) -> str | None:
    name = (random.random() < 0.5 and _short(name, random)) or name
    numbers = list(_NUMBER.finditer(name))
    if not numbers:
        return None
    number = numbers[random.integers(len(numbers))]
    changed = int(number[0]) + int(random.choice([1, 2, 10 ** (len(number[0]) - 1)]))
    return f"{name[: number.start()]}{changed}{name[number.end() :]}"


def _reworded(name: str, words: Sequence[str], random: Random) -> str | None:
    own = name.split()
    if not 1 < len(own) < 4:
        return None
    own[random.integers(len(own))] = random.choice(words)
    return " ".join(own)


def _lengthened(name: str, words: Sequence[str], random: Random) -> str | None:
    word = random.choice(words).title()
    return (
        random.choice([f"{name} {word}", f"{word} {name}"]) if " " not in name and word not in name else None
    )


def _unrelated(_: str, words: Sequence[str], random: Random) -> str:
    syllables = ["ka", "lor", "mi", "ven", "tu", "bra", "sol", "ne", "dix", "or", "an", "gel"]
    return " ".join("".join(random.choice(syllables, 3)).title() for _ in range(random.integers(1, 3)))


_OTHER = [_renumbered, _renumbered, _reworded, _lengthened, _lengthened, _unrelated]
