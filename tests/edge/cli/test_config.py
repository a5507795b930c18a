"""A config as people save and type it: the clean result, or a message that names the cause."""

import pytest

from flowpath_edge.daemon.settings import read_settings
from flowpath_edge.errors import FlowPathError

CLEAN = """\
model = "models/new"
emit = "steps"
heartbeat = 2.5
home_assistant = true
streams = ["ana", "zoë"]

[broker]
username = "flowpath"

[[sources]]
topic = "site/{stream}/imu"
units = { time = "ms", gyro = "deg/s" }

[sources.fields]
time = "ts"
gyro_x = "rot.x"
gyro_y = "rot.y"
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "daemon.toml").write_bytes(text.encode(encoding))
        return read_settings(tmp_path / "daemon.toml")

    return read


@pytest.mark.parametrize(
    ("old", "new"),
    [("\n", "\r\n"), ("model ", "\ufeffmodel "), ("\n", " \t\n  "), ('"', "'"), (" = ", "=")],
)
def test_another_way_of_saving_gives_the_same_settings(read, old, new):
    assert read(CLEAN.replace(old, new)) == read(CLEAN)


@pytest.mark.parametrize("unit", ["°/s", "dps", "Deg / sec", "degrees per second"])
def test_a_unit_may_be_spelled_in_any_usual_way(read, unit):
    (source,) = read(CLEAN.replace("deg/s", unit)).sources
    assert source.factor("gyro_x") == pytest.approx(0.01745329)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(read, encoding):
    with pytest.raises(FlowPathError, match="Save it as UTF-8"):
        read(CLEAN, encoding)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"steps"', "“steps”", "straight quotes"),
        ('"steps"', "steps", "Put text in quotes"),
        ('"steps"', '"Steps"', "Choose from 'changes', 'steps'"),
        ("emit = ", "emit =\xa0", "invisible character"),
        ("emit =", "emit:", "key = value"),
        ("emit =", "Emit =", "There is `emit`"),
        ("emit =", "; emit =", "comment with #"),
        ("2.5", "2,5", "decimal point"),
        ("2.5", "nan", "`heartbeat`"),
        ("true", "True", "true or false"),
        ("models/new", "models\\new", "write it with /"),
        ("models/new", "models\\old", "with / or in single quotes"),
        ("models/new", "", "Expected a path"),
        ('"ana", "zoë"', '"ana, zoë"', "Give each name apart"),
        ('"ana"', '"ana "', "ends with a space"),
        ("[broker]\n", "", "There is `username`, under [broker]"),
        ('"flowpath"', '"flowpath"\nmetrics = 1', "`metrics`, above the first [section]"),
        ('"flowpath"', '"flowpath"\npassword = "s3cret"', "`password_file`"),
        ('"flowpath"', '"flowpath"\npassword = s3cret', "line 9"),
        ('"rot.y"', '"rot.y"\nname = "hub"', "`name` stands under a [section]"),
        ('"rot.y"', '"rot.y"\nrate = 50', "`rate` stands under a [section]"),
        ("[[sources]]", "[sources]", "Head each one with [[sources]]"),
        ("[[sources]]", "[[source]]", "There is `sources`"),
        ("{stream}", "<stream>", "use {stream}, {sensor} and {field}"),
        ("{stream}", "${stream}", "use {stream}, {sensor} and {field}"),
        ("{stream}", "{wearer}", "use {stream}, {sensor} and {field}"),
        ("{stream}", "+", "Nothing names the wearer"),
        ("/imu", "/*", "+ and a last #"),
        ("/imu", "/#/imu", "+ and a last #"),
        ("/imu", "/imu ", "stray character"),
        ("/imu", "/{field}", "a message is one number"),
        ('imu"', 'imu"\nstream = "ana"', "named twice"),
        ("deg/s", "rpm", "give rad/s, deg/s or a number"),
        ("gyro = ", "gyr = ", 'a unit for "gyr"'),
        ('"ms"', "0", "no factor"),
        ('gyro_x = "rot.x"', 'gx = "gyro_x"', "Our name goes on the left"),
        ('gyro_x = "rot.x"', 'rotx = "gyro_x"', "Our name goes on the left"),
        ("gyro_x", "Gyro_X", "in lower case"),
        ('time = "ts"', 'timestamp = "ts"', "Our name goes on the left"),
        ("rot.y", "rot.x", 'both read from "rot.x"'),
    ],
)
def test_a_slip_gets_a_message_that_names_it_and_no_password(read, old, new, cause):
    with pytest.raises(FlowPathError) as refusal:
        read(CLEAN.replace(old, new, 1))
    assert cause in str(refusal.value) and "s3cret" not in str(refusal.value)
