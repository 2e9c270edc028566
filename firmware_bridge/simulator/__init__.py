"""Virtual stations, which speak the real protocols on a pseudo-terminal."""

from firmware_bridge.simulator.station import VirtualStation

__all__ = ["VirtualStation"]
