from .catalogue import Script as Script
from .catalogue import find as find
from .catalogue import scripts as scripts
from .drawing import heat as heat
from .drawing import lines as lines
from .drawing import panels as panels
from .reference import check as check
