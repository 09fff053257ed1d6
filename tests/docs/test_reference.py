import re
from pathlib import Path

import orebody as ob

REFERENCE = Path(__file__).parents[2] / "docs/reference"


def test_every_public_name_is_in_the_reference():
    pages = "".join(page.read_text("utf-8") for page in REFERENCE.glob("*.rst"))
    assert set(ob.__all__) <= set(re.findall(r"\.\. auto\w+:: (\w+)", pages))
