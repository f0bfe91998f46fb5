"""The linker keeps one copy of the inline functions of two types with the same name, silently."""

import re
from collections import defaultdict

from cpp_sources import sources

NAMESPACE = re.compile(r"namespace ?([\w:]*) \{")
DEFINITION = re.compile(r"(?:struct|class|union|enum class|enum) (?:\[\[\w+\]\] )?([\w:]+)[^;<]*\{")


def types_in(text):
    """The full names of the types that other files could see."""
    scopes = []
    for line in text.splitlines():
        if opened := NAMESPACE.match(line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif (defined := DEFINITION.match(line)) and "" not in scopes:
            yield "::".join([*scopes, defined[1]])


def test_no_two_files_define_a_type_of_one_name():
    files = defaultdict(set)
    for path, text in sources():
        for name in types_in(text):
            files[name].add(path.as_posix())
    assert files["binfleet::Ledger"] == {"core/ledger.h"}
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
