"""The paper's kind of model, whose whole transformer is trained."""
