from torch import nn


class Net(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.edit = nn.Sequential(nn.Conv2d(3, width, 1), nn.ReLU(), nn.Conv2d(width, 3, 1))

    def forward(self, image):
        return image + self.edit(image)
