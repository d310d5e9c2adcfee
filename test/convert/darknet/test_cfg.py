"""A seeded property test: whatever a cfg holds, it gives a graph or our own error."""

from hypothesis import given, settings
from hypothesis import strategies as st

from yolo_trt_ros.convert.darknet.files import parse_cfg
from yolo_trt_ros.convert.darknet.graph import DarknetGraph
from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.models.description import Description

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)

CFG = """[net]\nwidth=64\nheight=64\n[convolutional]\nfilters=8\nsize=3\npad=1\ngroups=1\nactivation=leaky
[maxpool]\nsize=2\nstride=2\n[upsample]\nstride=2\n[shortcut]\nfrom=-3\n[route]\nlayers=-1,0\ngroups=2\ngroup_id=1
[convolutional]\nfilters=6\nactivation=linear\n[yolo]\nmask=1\nanchors=1,2,3,4\nclasses=1\nscale_x_y=1.1"""


@seeded
@given(
    st.integers(0, CFG.count("\n")),
    st.sampled_from(["", "0", "-1", "-99", "1e9", "nan", "2.5", "1,2", "x", "[yolo]", "99"]),
    st.booleans(),
)
def test_a_damaged_cfg_gives_a_graph_or_names_the_file(index, text, only_value):
    lines = CFG.splitlines()
    lines[index] = lines[index].partition("=")[0] + "=" + text if only_value else text
    try:
        graph = DarknetGraph(parse_cfg("\n".join(lines), "m.cfg"), Description())
    except InputError as error:
        assert str(error).startswith("m.cfg")
    else:
        assert all(shape.value_count > 0 for shape in graph.convolutions)
