// A techmap rule. Yosys's own for shifts takes 20 ms for each look-up table, written as CONTENTS >> inputs.
module \$shr (A, B, Y);
  parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
  input [A_WIDTH-1:0] A;
  input [B_WIDTH-1:0] B;
  output [Y_WIDTH-1:0] Y;
  wire _TECHMAP_FAIL_ = A_SIGNED || Y_WIDTH != 1 || B_WIDTH > 6;
  wire [63:0] entries = A;
  \$bmux #(.WIDTH(1), .S_WIDTH(B_WIDTH)) _TECHMAP_REPLACE_ (.A(entries[2**(B_WIDTH > 6 ? 6 : B_WIDTH)-1:0]), .S(B), .Y(Y));
endmodule
