from beartype import beartype


def shapes_only(function):
    """Enforces the annotations that give shapes. mypy has the others."""
    hints = function.__annotations__.items()
    function.__annotations__ = {name: hint for name, hint in hints if "jaxtyping" in repr(hint)}
    return beartype(function)
