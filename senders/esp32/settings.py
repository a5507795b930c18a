"""What to change for your board. senders/README.md explains each setting."""

WIFI_NAME = "my network"
WIFI_PASSWORD = "my password"

BROKER = "192.168.1.10"
PORT = 1883
PASSWORD = None
CA_FILE = None

WEARER = "ana"
SENSOR = "wrist"

SDA_PIN, SCL_PIN = 21, 22
IMU_ADDRESS = 0x68

PERIOD_MS = 20
BATCH = 10
BUFFER_SECONDS = 60
TIMEOUT_SECONDS = 5
