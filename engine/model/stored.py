"""How a graph names the weights that it is given, and in which form it wants each."""

from typing import Literal, cast

Form = Literal["float", "float.T", "int8", "scale", "int8.T", "scale.T"]
"""`.T` is a matrix transposed, to multiply by. Each int8 form has its own scale for each row."""


def initializer_name(weight: str, form: Form) -> str:
    return f"{weight} {form}"


def parse_initializer(name: str) -> tuple[str, Form]:
    weight, form = name.split(" ")
    return weight, cast(Form, form)
