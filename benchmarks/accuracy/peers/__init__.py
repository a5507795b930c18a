"""What a user could deploy in place of the streaming FlowPath."""
