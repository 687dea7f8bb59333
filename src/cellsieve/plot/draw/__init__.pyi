from . import label_marks as label_marks
from .axes import chart_axes as chart_axes
from .axes import new_axes as new_axes
from .axes import png as png
from .cells import draw_cells as draw_cells
from .heat import draw_heat as draw_heat
from .volcano import draw_volcano as draw_volcano
