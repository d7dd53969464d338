import pytest

from dsh_acp.text.yaml_data import from_yaml

BAD_VALUES = ["!!bool maybe", "!!int maybe", "!!float maybe", "!!timestamp maybe", "2026-13-45", "!!int ''"]


@pytest.mark.parametrize("value", BAD_VALUES)
def test_a_value_that_cannot_be_built_is_named_by_its_line_alone(value):
    with pytest.raises(ValueError, match=r"^line 2: the value is not a valid \w+; put it in quotes$"):
        from_yaml(f"a: 1\nb: {value}\n")


@pytest.mark.parametrize("value", ["!!set maybe", "!!map [1]", r'"\UFFFFFFFF"', "{[1]: 2}"])
def test_every_other_failure_is_a_value_error(value):
    with pytest.raises(ValueError):
        from_yaml(f"b: {value}\n")
