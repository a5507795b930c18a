# An ESP32 with an MPU6050, for configs/esphome.toml. Put the four secrets in secrets.yaml.

esphome:
  name: imu-1

esp32:
  board: esp32dev

wifi:
  ssid: !secret wifi_ssid
  password: !secret wifi_password
  # With power saving, messages come in bunches, and their arrival is all the time they have.
  power_save_mode: none

mqtt:
  broker: !secret mqtt_broker
  username: imu-1
  password: !secret mqtt_password
  # Home Assistant would store 150 values a second.
  discovery: false

i2c:
  sda: GPIO21
  scl: GPIO22
  frequency: 400kHz

sensor:
  - platform: mpu6050
    # The default is 60 s.
    update_interval: 40ms
    accel_x: { name: Accel X, retain: false }
    accel_y: { name: Accel Y, retain: false }
    accel_z: { name: Accel Z, retain: false }
    gyro_x: { name: Gyro X, retain: false }
    gyro_y: { name: Gyro Y, retain: false }
    gyro_z: { name: Gyro Z, retain: false }
