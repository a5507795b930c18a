"""MicroPython: send an MPU-6050's readings to flowpath-edge, and keep them through outages.

One task samples into a ring, and another sends from it, so the network never holds up sampling.
"""

import asyncio
import binascii
import gc
import math
import struct
import time

import machine
import network
import settings

CONFIG, GYRO_CONFIG, ACCEL_CONFIG, ACCEL_XOUT_H, PWR_MGMT_1 = 0x1A, 0x1B, 0x1C, 0x3B, 0x6B
SET_UP = (
    (PWR_MGMT_1, 1),  # Awake, on the gyro's clock.
    (CONFIG, 4),  # A low pass at 20 Hz.
    (GYRO_CONFIG, 3 << 3),  # ±2000 °/s.
    (ACCEL_CONFIG, 3 << 3),  # ±16 g: a running leg often passes the default, ±2 g.
)
CHANNELS = ("acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z")
SCALES = (9.80665 / 2048,) * 3 + (math.pi / 180 / 16.4,) * 3

# The low 32 bits of the uptime, and six raw values.
ROW, ROW_SIZE = ">I6h", 16
LOW_BITS = 0xFFFFFFFF
# A backlog goes out in messages of about 2.5 kB.
LARGEST_BATCH = 50
KEEP_ALIVE_SECONDS = 60
REFUSALS = {4: "wrong user name or password", 5: "not authorised: check WEARER and PASSWORD"}


class Ring:
    """The readings that the broker has not yet confirmed. When it is full, the oldest go."""

    def __init__(self, rows):
        self.rows, self.data = rows, bytearray(rows * ROW_SIZE)
        self.first = self.end = self.uptime = 0

    def add(self, uptime, raw):
        struct.pack_into(ROW, self.data, self.end % self.rows * ROW_SIZE, uptime & LOW_BITS, *raw)
        self.uptime, self.end = uptime, self.end + 1
        self.first = max(self.first, self.end - self.rows)

    def oldest(self, most):
        """Return the index after some rows, their times, and the rows."""
        end = min(self.end, self.first + most)
        places = range(self.first, end)
        rows = [struct.unpack_from(ROW, self.data, at % self.rows * ROW_SIZE) for at in places]
        return end, [self.uptime - ((self.uptime - row[0]) & LOW_BITS) for row in rows], rows


async def sample(ring):
    pins = {"sda": machine.Pin(settings.SDA_PIN), "scl": machine.Pin(settings.SCL_PIN)}
    bus = machine.I2C(0, freq=400_000, **pins)
    uptime, before, is_set_up = 0, time.ticks_ms(), False
    while True:
        try:
            if not is_set_up:
                for register, value in SET_UP:
                    bus.writeto_mem(settings.IMU_ADDRESS, register, bytes([value]))
                await asyncio.sleep_ms(100)
            raw = struct.unpack(">7h", bus.readfrom_mem(settings.IMU_ADDRESS, ACCEL_XOUT_H, 14))
            # After a dip in its supply, it is asleep again and gives zeros.
            is_set_up = any(raw)
        except OSError as error:
            print("No answer from the IMU. Check its wires, pins and address:", error)
            is_set_up = False
            await asyncio.sleep(1)
        # Ticks wrap, and a float on this board has seven digits. An integer does neither.
        now = time.ticks_ms()
        uptime, before = uptime + time.ticks_diff(now, before), now
        if is_set_up:
            ring.add(uptime, raw[:3] + raw[4:])
        await asyncio.sleep_ms(settings.PERIOD_MS - uptime % settings.PERIOD_MS)


async def as_json(times, rows):
    columns = ['"time_ms":[' + ",".join(map(str, times)) + "]"]
    for at, name in enumerate(CHANNELS):
        numbers = ",".join(f"{row[at + 1] * SCALES[at]:.3f}" for row in rows)
        columns.append(f'"{name}":[{numbers}]')
        await asyncio.sleep_ms(0)
    return ("{" + ",".join(columns) + "}").encode()


def field(text):
    data = text.encode()
    return struct.pack(">H", len(data)) + data


async def exchange(stream, kind, body):
    """Send one MQTT 3.1.1 packet, and return the four bytes of its CONNACK or PUBACK."""
    head, left = bytearray([kind]), len(body)
    while left > 127:
        head.append(left & 127 | 128)
        left >>= 7
    stream.write(bytes(head) + bytes([left]) + body)
    await stream.drain()
    return await stream.readexactly(4)


def in_time(task):
    return asyncio.wait_for(task, settings.TIMEOUT_SECONDS)


def tls():
    if not settings.CA_FILE:
        return None
    import ssl

    if time.gmtime()[0] < 2025:
        # A certificate's dates are checked against this clock.
        import ntptime

        ntptime.settime()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cafile=settings.CA_FILE)
    return context


async def log_in(stream):
    name = "flowpath" + binascii.hexlify(machine.unique_id()).decode()
    login = field(settings.WEARER) + field(settings.PASSWORD) if settings.PASSWORD else b""
    options = struct.pack(">BBH", 4, 0xC2 if login else 0x02, KEEP_ALIVE_SECONDS)
    answer = await in_time(exchange(stream, 0x10, field("MQTT") + options + field(name) + login))
    if answer != b"\x20\x02\0\0":
        raise OSError("the broker refused: " + REFUSALS.get(answer[3], str(answer)))


async def deliver(stream, ring):
    """Publish at QoS 1. A reading leaves the ring only once the broker has it."""
    topic, number = field(f"flowpath/readings/{settings.WEARER}/{settings.SENSOR}"), 0
    while True:
        while ring.end - ring.first < settings.BATCH:
            await asyncio.sleep_ms(settings.PERIOD_MS)
        end, times, rows = ring.oldest(max(LARGEST_BATCH, settings.BATCH))
        number = number % 0xFFFF + 1
        mark, payload = struct.pack(">H", number), await as_json(times, rows)
        if await in_time(exchange(stream, 0x32, topic + mark + payload)) != b"\x40\x02" + mark:
            raise OSError("the broker did not confirm a message")
        ring.first = max(ring.first, end)


async def send(ring):
    wifi = network.WLAN(network.WLAN.IF_STA)
    wifi.active(True)
    if not wifi.isconnected():
        # From here on, the board itself joins the network again whenever it is lost.
        wifi.connect(settings.WIFI_NAME, settings.WIFI_PASSWORD)
    while True:
        stream = None
        try:
            if not wifi.isconnected():
                raise OSError("no Wi-Fi")
            address = settings.BROKER, settings.PORT
            stream, _ = await in_time(asyncio.open_connection(*address, ssl=tls()))
            await log_in(stream)
            print("Connected, with", ring.end - ring.first, "readings waiting.")
            await deliver(stream, ring)
        except (OSError, EOFError, ValueError, MemoryError, asyncio.TimeoutError) as error:
            print("Not sending:", repr(error))
        if stream:
            await stream.wait_closed()
        # An attempt that timed out leaves its socket to the collector, and a board has few.
        gc.collect()
        await asyncio.sleep(1)


async def main():
    ring = Ring(settings.BUFFER_SECONDS * 1000 // settings.PERIOD_MS)
    await asyncio.gather(sample(ring), send(ring))


asyncio.run(main())
