import pytest

from spark_bovw import InputError
from spark_bovw.learning.phrases import ANYTHING, Phrase


@pytest.mark.parametrize(
    "text",
    [
        "a room without a bed",
        "a room  WITHOUT a bed.",
        "a room that doesn't have a bed",
        "a room that does not contain a bed",
        "a room that isn\N{RIGHT SINGLE QUOTATION MARK}t a bed",
        "a room, but not a bed",
        "a room (not a bed)",
        "a room other than a bed",
        "a room missing a bed",
        "a room without a bed in it",
        "not a bed, a room",
        "not a bed but a room",
    ],
)
def test_a_negation_is_found_however_it_is_worded(text):
    assert Phrase.parse(text) == ("a room", ("a bed",))


@pytest.mark.parametrize(
    ("text", "wanted", "unwanted"),
    [
        ("anything but a forest", ANYTHING, ("a forest",)),
        ("neither cats nor dogs", ANYTHING, ("cats", "dogs")),
        ("a street with no cars, buses or people", "a street", ("cars", "buses", "people")),
        ("a man with no hat on a horse", "a man on a horse", ("hat",)),
        ("a beach with nobody on it", "a beach", ("people",)),
        ("a car-free street", "a street", ("car",)),
        ("a non-red car", "a car", ("red",)),
        ("pets -dog", "pets", ("dog",)),
    ],
)
def test_a_negation_covers_only_its_own_words(text, wanted, unwanted):
    assert Phrase.parse(text) == (wanted, unwanted)


@pytest.mark.parametrize(
    "text",
    [
        "a piano and a knot",
        "a forget-me-not",
        "a no parking sign",
        'a shirt that says "not today"',
        "platform no. 5 at -10 °C",
        "a 5 \N{MICRO SIGN}m cell in a café",
    ],
)
def test_other_phrases_are_left_as_they_are(text):
    assert Phrase.parse(text) == (text, ())


@pytest.mark.parametrize("text", ["not without a bed", "not only cats", "nothing but trees", "no"])
def test_an_unclear_negation_is_refused(text):
    with pytest.raises(InputError, match="cannot understand the negation"):
        Phrase.parse(text)
