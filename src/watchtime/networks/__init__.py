"""The networks that heads and correctors sit on."""
