"""GiNZA's place mentions: a JSON list of texts on stdin, and their spans on stdout.

places.py runs this with the Python of an environment that has `ja_ginza`.
"""

import json
import sys

import spacy

LABELS = {
    "LOC_NAME": """Location_Other Spa GPE_Other City County Province Country Region_Other Continental_Region
        Domestic_Region Geological_Region_Other Mountain Island Lake Sea Bay Address_Other Postal_Address""",
    "FAC_NAME": """Facility_Other Facility_Part Archaeological_Place_Other Tumulus GOE_Other
        Public_Institution School Research_Institute Market Park Sports_Facility Museum Zoo Amusement_Park
        Theater Worship_Place Car_Stop Station Airport Port""",
    "LINE_NAME": "River Line_Other Railroad Road Canal Water_Route Tunnel Bridge",
}
TYPES = {label: kind for kind, labels in LABELS.items() for label in labels.split()}


def main() -> None:
    language, found = spacy.load("ja_ginza", exclude=["compound_splitter"]), []
    for text in json.load(sys.stdin):
        offset, spans = 0, []
        for line in language.pipe(text.split("\n")):
            places = (entity for entity in line.ents if entity.label_ in TYPES)
            spans += [(offset + e.start_char, offset + e.end_char, TYPES[e.label_]) for e in places]
            offset += len(line.text) + 1
        found.append(spans)
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
