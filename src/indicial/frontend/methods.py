"""NumPy's methods and dispatch protocols for `Array`."""

from indicial.frontend.handle import Handle


class Methods(Handle):
    __slots__ = ()
