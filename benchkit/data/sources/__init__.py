"""Where pairs come from: folders, archives, Google Drive, the Hub, and the originals of FiveK and HDR+."""
