"""The Array API standard's functions for real dtypes, with a few more and NumPy's spellings."""

from indicial.library.standard import (
    creation,
    dtypes,
    elementwise,
    joining,
    products,
    reductions,
    running,
    searching,
    sets,
    shapes,
)
from indicial.library.standard.creation import *  # noqa: F403
from indicial.library.standard.dtypes import *  # noqa: F403
from indicial.library.standard.elementwise import *  # noqa: F403
from indicial.library.standard.joining import *  # noqa: F403
from indicial.library.standard.products import *  # noqa: F403
from indicial.library.standard.reductions import *  # noqa: F403
from indicial.library.standard.running import *  # noqa: F403
from indicial.library.standard.searching import *  # noqa: F403
from indicial.library.standard.sets import *  # noqa: F403
from indicial.library.standard.shapes import *  # noqa: F403

__all__: list[str] = []
__all__ += creation.__all__
__all__ += dtypes.__all__
__all__ += elementwise.__all__
__all__ += joining.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += running.__all__
__all__ += searching.__all__
__all__ += sets.__all__
__all__ += shapes.__all__
