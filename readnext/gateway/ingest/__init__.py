"""How a gateway makes deliveries safe."""
