"""What the manual promises of a knowledge base, as one dictionary of facts. See test_daily_use.py."""

from collections import Counter

RECORD = ("role", "source", "name", "price", "into", "dropped")
"""The facts that say what an id is. Its other facts are edits and merges, which lie over those."""


def absorbed(id_, name, price, names=()):
    """The fact that an entity was merged into another, which thereby has its names."""
    names = frozenset([name, *names])
    return {("absorbed", id_, name, price, names): names}


class PlainModel:
    """A fact is keyed by an id and a field. An id's `role` is entity, merged or deleted, if it has any.

    A write returns whether it is accepted.
    """

    def __init__(self, facts=(), departed=()):
        self.facts = dict(facts)
        self.departed = dict(departed)
        """For each id whose entity has gone, its source and its names."""

    def copy(self):
        return PlainModel(self.facts, self.departed)

    def fields(self, id_):
        return {field: value for (holder, field), value in self.facts.items() if holder == id_}

    def layers(self, id_):
        return {field: value for field, value in self.fields(id_).items() if field not in RECORD}

    def set(self, id_, layers=None, **record):
        self.facts = {key: value for key, value in self.facts.items() if key[0] != id_}
        self.facts |= {(id_, field): value for field, value in ((layers or {}) | record).items()}

    def role(self, id_):
        return self.facts.get((id_, "role"))

    def end(self, id_):
        for _ in range(20):
            if self.role(id_) != "merged":
                return id_
            id_ = self.facts[id_, "into"]
        raise AssertionError(f"the redirects from {id_} go round")

    def names(self, id_):
        fields = self.fields(id_)
        name = fields.get("edited name", fields["name"])
        names = {name}
        for field, value in fields.items():
            if field[0] == "alias":
                names.add(value)
            elif field[0] == "absorbed":
                names |= value - {fields["name"]}
        return name, names

    def get(self, id_):
        id_ = self.end(id_)
        if self.role(id_) != "entity":
            return None
        name, names = self.names(id_)
        return id_, name, self.facts[id_, "price"], names

    def with_role(self, role):
        return sorted(id_ for (id_, field), value in self.facts.items() if (field, value) == ("role", role))

    def sources(self):
        return Counter(self.facts[id_, "source"] for id_ in self.with_role("entity"))

    def labels(self):
        return {surface: id_ for (surface, field), id_ in self.facts.items() if field == "label"}

    def pointers(self, id_):
        """The keys of the redirects and labels that lead to an id."""
        return [key for key, to in self.facts.items() if key[1] in ("into", "label") and self.end(to) == id_]

    def follows(self, id_, source):
        """Whether an import from this source is to make the id lead to an entity."""
        return self.facts.get((id_, "source")) == source and self.role(self.end(id_)) != "deleted"

    def repoint(self, old, new):
        self.facts |= {
            key: new for key, to in self.facts.items() if key[1] in ("into", "label") and to == old
        }

    def waits(self, id_):
        """Whether edits, merges or labels wait for an entity of this id."""
        return self.role(id_) in (None, "deleted") and bool(
            self.layers(id_) or any(key[1] == "label" for key in self.pointers(id_))
        )

    def leave(self, id_, source):
        self.departed[id_] = source, self.names(id_)[1] | {self.facts[id_, "name"]}

    def forget_departed(self):
        """An entity for which nothing waits leaves no trace."""
        self.departed = {id_: former for id_, former in self.departed.items() if self.waits(id_)}

    def arrive(self, id_, source, name):
        """What waits for another entity of this id is set aside."""
        former_source, names = self.departed.pop(id_, (None, {name}))
        if self.waits(id_) and name not in names and not source == former_source != "online":
            aside = next(f"{id_}{n}" for n in range(99) if f"{id_}{n}" not in self.departed)
            self.departed[aside] = former_source, names
            self.set(aside, self.layers(id_))
            self.set(id_)
            self.repoint(id_, aside)

    def hand_over(self, survivor, heir, **record):
        layers, fields = self.layers(survivor), self.fields(survivor)
        source = fields.get("source") or self.departed.pop(survivor, ("online",))[0]
        if "name" in fields:
            layers |= absorbed(survivor, fields["name"], fields["price"])
        self.set(heir, layers, role="entity", **record)
        self.set(survivor, role="merged", into=heir, source=source, dropped=True)

    def import_file(self, source, prices, sync):
        for id_ in prices:
            holder = self.facts[id_, "source"] if self.role(id_) == "entity" else source
            if self.role(id_) is None and self.waits(id_):
                holder = self.departed.get(id_, (source,))[0]
            if holder not in (source, "online"):
                return False
        held = [id_ for id_ in self.with_role("entity") if self.facts[id_, "source"] == source]
        stale = [id_ for id_ in held if sync and id_ not in prices]
        for id_, price in prices.items():
            self.import_entity(id_, source, price, stale, prices)
        for id_ in stale:
            if self.role(id_) == "entity":
                self.drop(id_, source)
        return True

    def import_entity(self, id_, source, price, stale, listed):
        record = {"source": source, "name": source + id_, "price": price}
        fields, end = self.fields(id_), self.end(id_)
        if self.role(id_) is None:
            self.arrive(id_, source, record["name"])
        if self.role(id_) is None or (self.role(id_), fields["source"]) == ("entity", source):
            self.set(id_, self.layers(id_), role="entity", **record)
        elif self.role(id_) == "merged" and fields["source"] == source:
            if end not in listed and (end in stale or self.role(end) is None):
                self.hand_over(end, id_, **record)
            elif self.facts.pop((id_, "dropped"), False) and self.role(end) == "entity":
                is_absorbed = any(field[:2] == ("absorbed", id_) for field in self.layers(end))
                if not is_absorbed and end not in listed:
                    self.set(end, self.fields(end) | absorbed(id_, record["name"], price))

    def drop(self, id_, source):
        for heir, field in sorted(self.pointers(id_)):
            fields = self.fields(heir)
            if field == "into" and fields["source"] != source and "dropped" not in fields:
                records = [field[2:4] for field in self.layers(id_) if field[:2] == ("absorbed", heir)]
                name, price = records[-1] if records else self.get(id_)[1:3]
                self.hand_over(id_, heir, source=fields["source"], name=name, price=price)
                return
        self.leave(id_, source)
        self.set(id_, self.layers(id_))

    def register(self, id_, name, price):
        if self.role(id_) == "merged":
            self.repoint(id_, self.end(id_))
        elif self.role(id_) != "entity":
            self.arrive(id_, "online", name)
        self.set(id_, role="entity", source="online", name=name, price=price)
        return True

    def edit(self, id_, field, value):
        if not self.get(id_):
            return False
        self.facts[self.end(id_), field] = value
        return True

    def merge(self, old, into):
        if old == into or not (self.get(old) and self.get(into)):
            return False
        if self.end(old) == self.end(into):
            return True
        if self.role(old) == "merged":
            return False
        self.set(self.end(into), self.fields(self.end(into)) | absorbed(*self.get(old)))
        self.set(old, role="merged", into=self.end(into), source=self.facts[old, "source"])
        return True

    def delete(self, id_):
        if self.role(id_) not in ("entity", "merged"):
            return False
        if self.role(id_) == "merged":
            self.repoint(id_, self.end(id_))
        for holder, field in self.pointers(id_):
            if field == "label":
                del self.facts[holder, field]
            else:
                self.set(holder, role="deleted", source="online")
        self.set(id_, role="deleted", source="online")
        self.departed.pop(id_, None)
        return True

    def teach(self, surface, id_):
        self.facts[surface, "label"] = self.end(id_) if self.get(id_) else id_
        return True

    def forget(self, surface):
        return self.facts.pop((surface, "label"), None) is not None

    def changed(self, other):
        return {key for key in self.facts | other.facts if self.facts.get(key) != other.facts.get(key)}

    def may_refuse_undo(self, before, after):
        """Only a later write to the same field, or to what an id is or leads to, may stand in the way."""
        undone, later = before.changed(after), self.changed(after)
        involved = {id_ for id_, _ in undone}
        for model in (before, after, self):
            links = [(key[0], to) for key, to in model.facts.items() if key[1] in ("into", "label")]
            involved |= {model.end(to) for id_, to in links if id_ in involved}
            involved |= {id_ for id_, to in links if model.end(to) in involved or to in involved}
        recast = {id_ for id_, field in undone if field in ("role", "source", "into", "dropped")}
        return bool(undone & later) or any(
            (id_ in involved and field in ("role", "source", "into", "dropped"))
            or (id_ in recast and (field in RECORD or before.role(id_) == "merged"))
            for id_, field in later
        )

    def undo(self, before, after):
        """It must be whole, and leave every id that it does not name leading to an entity if it did."""
        now, undone = self.copy(), before.changed(after)
        for key in undone:
            assert now.facts.get(key) in (before.facts.get(key), after.facts.get(key)), key
            self.facts.pop(key, None)
            if key in before.facts:
                self.facts[key] = before.facts[key]
        named = {id_ for id_, _ in undone}
        for id_ in now.with_role("entity") + now.with_role("merged"):
            assert id_ in named or self.get(id_) or not now.get(id_), f"{id_} is hidden"
        for id_ in now.with_role("entity"):
            if self.role(id_) in (None, "deleted"):
                now.leave(id_, now.facts[id_, "source"])
                self.departed[id_] = before.departed.get(id_, now.departed[id_])
        for id_ in named & before.departed.keys():
            self.departed.setdefault(id_, before.departed[id_])
