import re

import pytest

from conda_gpu.errors import Cause
from conda_gpu.logs.phrases import Phrase
from conda_gpu.logs.ranking import SHARED_FACTS, rank
from conda_gpu.logs.schema import Causes, SignatureFile, load, wordings
from conda_gpu.logs.search import find_signatures
from conda_gpu.logs.signatures import signatures

#: The names that `deduce` can return.
DEDUCTIONS = ("card-newer", "card-older", "card-served", "card-past-cuda", "card-lacks-cudnn", "driver-behind")
#: The facts that `message_facts` adds.
DERIVED = ("libraries", "runtime", "first_cuda", "last_cuda", "least_driver", "meant", "built_series", "ptx_cuda")
DERIVED += ("culprit", "cuda_without_nvcc")
#: The facts that every message has.
ALWAYS = {"examine", "culprit_arguments", "source_arguments"}
ROW = '[[signature]]\nid = "new"\nexamples = ["boom"]\n'

each_signature = pytest.mark.parametrize("signature", signatures(), ids=lambda signature: signature.id)


@each_signature
def test_its_examples_give_the_signature(signature):
    assert signature.examples
    for example in signature.examples:
        matches = find_signatures([example])
        assert signature in matches, example
        if signature.cause or signature.guesses:
            found = rank(matches)
            # One that adds to another finding follows it.
            leading = found[:2] if signature.needs else found[:1]
            assert any(signature.id in each.signatures for each in leading), example
            assert signature.severity != "info" or {each.finding.severity for each in found} == {"info"}


@each_signature
def test_a_message_has_its_facts_whichever_phrase_matched(signature):
    needed = [each for each in signatures() if each.id in "|".join(signature.needs).split("|")]
    lent = {name for each in needed for phrase in each.phrases for name, _ in phrase.facts}
    if "card-past-cuda" in signature.needs:
        lent |= {"cuda", "capability"}
    follows = {"library": "libraries", "misspelt": "meant", "built": "built_series"}
    owned = [{name for name, _ in phrase.facts} for phrase in signature.phrases]
    certain = lent | ALWAYS | set.intersection(*owned)
    certain |= {follows[name] for name in certain & follows.keys()}
    for reading in (signature, *signature.guesses):
        text = reading.message + reading.fix
        assert set(re.findall(r"\{(\w+)\}", re.sub(r"\[\[.*?\]\]", "", text))) <= certain
        assert set(re.findall(r"\{(\w+)\}", text)) <= {*SHARED_FACTS, *DERIVED, *ALWAYS}.union(*owned)


def test_conditions_name_what_exists():
    ids = [signature.id for signature in signatures()]
    assert len(ids) == len(set(ids))
    names = {*ids, *DEDUCTIONS, *(cause.value for cause in Cause)}
    for signature in signatures():
        for reading in (signature, *signature.guesses):
            used = [*reading.needs, *reading.unless, *getattr(reading, "first_if", ()), *signature.explains]
            assert {name for each in used for name in each.split("|")} <= names, signature.id


def test_every_phrase_compiles_with_one_group_a_fact():
    for signature in signatures():
        for phrase in signature.phrases:
            assert phrase.pattern.groups == len(phrase.facts), signature.id
            assert not re.search(r"[{}|]", "".join(phrase.literals)), signature.id


def test_no_pattern_repeats_without_a_bound():
    for name, kind in wordings().kinds.items():
        assert not re.search(r"[*+]|,\}", re.sub(r"\\.|\[(?:\\.|[^\]])*\]", "", kind)), name
    assert all(phrase.pattern.pattern.count(r"[\s\S]") <= 2 for each in signatures() for phrase in each.phrases)


def test_a_phrase_takes_its_facts_in_their_own_case():
    phrase = Phrase("load '{library:cuda_library}' ... code {number}", wordings().kinds)
    text = "Lo\nad libnvJitLink.so.12 failed with code 126"
    assert list(phrase.find(text, text.lower())) == [{"library": "libnvJitLink.so.12", "number": "126"}]


@pytest.mark.parametrize(
    ("model", "text", "words"),
    [
        (SignatureFile, ROW + 'match = ["boom"]\nunles = ["torch"]', "unknown field `unles`"),
        (SignatureFile, ROW + 'match = "boom"', "Expected `array`"),
        (SignatureFile, ROW + 'match = ["boom"]\ncause = "bad-luck"', "bad-luck"),
        (SignatureFile, ROW + 'match = ["boom"]\nseverity = "fatal"', "fatal"),
        (SignatureFile, ROW, "new needs `match` or `not_found`"),
        (SignatureFile, ROW + 'match = ["boom"]\ncause = "no-gpu"', "new needs a `message`"),
        (SignatureFile, ROW + 'match = ["boom"]\ncause = "no-gpu"\nguesses = ["absent"]', "both"),
        (SignatureFile, ROW + "match = [", "Invalid value"),
        (Causes, '[fix]\nbad-luck = "Try again."\n[guess]', "bad-luck"),
        (Causes, '[fix]\n[guess.new]\ncause = "no-gpu"', "missing required field `message`"),
    ],
)
def test_a_mistake_in_a_data_file_is_reported_on_loading(tmp_path, model, text, words):
    path = tmp_path / "new.toml"
    path.write_text(text)
    with pytest.raises(ValueError, match=rf"new\.toml: .*{words}"):
        load(path, model)
