"""The ED model, the two encoders and the scorer. Needs torch, but no Ray, Lance or FAISS."""
