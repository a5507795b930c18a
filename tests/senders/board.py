"""Run the ESP32 sender in MicroPython for Unix, with stand-ins for the IMU, Wi-Fi and the ticks.

Usage: micropython board.py SENDER_FOLDER PLAN.json. Each reading that the IMU gives is printed.
"""

import asyncio  # noqa: F401 - It keeps the real clock.
import json
import math
import struct
import sys
import time

with open(sys.argv[2]) as file:  # noqa: PTH123
    PLAN = json.load(file)
BEGAN = time.ticks_ms()
# As on an ESP32.
TICKS = 1 << 30


def elapsed():
    return time.ticks_diff(time.ticks_ms(), BEGAN)


class Time:
    """Its ticks wrap two seconds after the start."""

    gmtime = time.gmtime

    @staticmethod
    def ticks_ms():
        return (elapsed() - 2000) % TICKS

    @staticmethod
    def ticks_diff(later, earlier):
        return (later - earlier + TICKS // 2) % TICKS - TICKS // 2


class Mpu6050:
    """An I²C bus with the chip on it, by its register map. It loses power once, early on."""

    def __init__(self, *_, **__):
        self.reads, self.registers = 0, {0x6B: 0x40}

    def writeto_mem(self, address, register, data):
        assert address == 0x68
        self.registers[register] = data[0]

    def readfrom_mem(self, address, register, count):
        assert (address, register, count) == (0x68, 0x3B, 14)
        self.reads += 1
        if self.reads == 20:
            self.registers = {0x6B: 0x40}
        if self.registers[0x6B] & 0x40:
            return bytes(14)
        row = PLAN["motion"][elapsed() // 10 % len(PLAN["motion"])]
        print("IMU", json.dumps(row))
        per_g = (16384, 8192, 4096, 2048)[self.registers.get(0x1C, 0) >> 3 & 3]
        per_degree = (131, 65.5, 32.8, 16.4)[self.registers.get(0x1B, 0) >> 3 & 3]
        acc = [value / 9.80665 * per_g for value in row[:3]]
        gyro = [math.degrees(value) * per_degree for value in row[3:]]
        raw = [max(-32768, min(32767, round(value))) for value in acc + [-3900] + gyro]  # noqa: RUF005
        return struct.pack(">7h", *raw)


class Machine:
    I2C, Pin = Mpu6050, int

    @staticmethod
    def unique_id():
        return b"\x24\x6f\x28\x01\x02\x03"


class Network:
    class WLAN:
        IF_STA = 0

        def __init__(self, interface):
            self.is_active = self.is_joined = False

        def active(self, is_active):
            self.is_active = is_active

        def connect(self, name, password):
            self.is_joined = self.is_active

        def isconnected(self):
            return self.is_joined


sys.modules.update({"time": Time, "machine": Machine, "network": Network})
sys.path.insert(0, sys.argv[1])
settings = __import__("settings")
for name, value in PLAN["settings"].items():
    setattr(settings, name, value)
__import__("main")
