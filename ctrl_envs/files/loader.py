"""`load` methods that cannot be mistaken for loading in place."""

import functools
import warnings
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    loader = classmethod
else:

    class loader(classmethod):
        """A classmethod that warns when it is called on an instance, which it leaves unchanged."""

        def __get__(self, instance, owner):
            method = super().__get__(instance, owner)
            if instance is None:
                return method

            @functools.wraps(method)
            def warning(*args, **kwargs):
                hint = ", or use agent.set_parameters(path)" * hasattr(owner, "set_parameters")
                warnings.warn(
                    "load() returns a new agent and leaves this one unchanged: write "
                    f"agent = {owner.__name__}.load(path){hint}",
                    stacklevel=2,
                )
                return method(*args, **kwargs)

            return warning
